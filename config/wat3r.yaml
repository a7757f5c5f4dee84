# Every setting, at its default. Copy this file, keep the lines you change, and pass it as config:=.
/**:
  ros__parameters:
    # wat3r, compact, vggt, a hub id, a file or a folder.
    model: "wat3r"
    # auto, cpu, cuda or cuda:N.
    device: "auto"
    # auto, fp32, bf16 or fp16.
    precision: "auto"
    # A calibration file. It takes the place of CameraInfo.
    calibration: ""
    # Longest side of the images for tracking. [px]
    image_size: 640
    # Longest side of the images for the network; 0 is the model's own. [px]
    network_size: 0
    # Keyframes in a window, half of them new. [keyframes]
    window: 8
    # Parallax that makes a new keyframe. [share of the image's side]
    keyframe_parallax: 0.035
    # Time between keyframes while nothing can be tracked. [s]
    keyframe_interval: 0.5
    # The map is thinned to stay below this. [points]
    max_map_points: 20000000
    # The map's TF frame.
    map_frame: "wat3r_map"
    # The TF frame of the camera's optical axes.
    camera_frame: "wat3r_camera"
    # Publish the camera's pose on /tf.
    publish_tf: true
    # A folder to write the run to on ~/save and on exit.
    out: ""
    # ~/map is thinned to this, at 16 bytes each. [points]
    live_map_points: 200000
    # The least time between two ~/map messages. [s]
    live_map_interval: 2.0
