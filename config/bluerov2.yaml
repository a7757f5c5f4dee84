# A BlueROV2 with ArduSub and MAVROS:
#
#   ros2 launch wat3r_ros reconstruct.launch.py config:=bluerov2.yaml image:=/camera/image_raw
#
# Topics and frames are read from the source of MAVROS 2.12 and ArduPilot. This file has never run
# on a vehicle. THE MOUNTS ARE EXAMPLES: measure yours. Each is "x y z roll pitch yaw", in metres
# and degrees from base_link, with x forward, y left and z up.
/**:
  ros__parameters:
    base_frame: "base_link"
    # 997.0 in fresh water.
    water_density: 1025.0

    # Looking ahead and 30 degrees down. MAVROS publishes no TF for the tilt servo, so leave it at
    # this angle. To tilt during a dive, publish the joint on /tf and delete this line.
    camera_mount: "0.2 0 0 0 30 0"
    # Video that is stamped topside is stamped late: -0.15 makes up for 150 ms.
    camera_time_offset: 0.0

    # The autopilot's attitude, in base_link, so it needs no mount. imu/data_raw has no attitude.
    imu_topic: "/mavros/imu/data"

    # A Ping sonar, or whichever rangefinder ArduSub has as pointing down. It needs mavros_extras
    # and the RANGEFINDER message. Its frame, "/rangefinder", is not in TF.
    range_topic: "/mavros/rangefinder/rangefinder"
    range_mount: "-0.1 0.1 -0.1 0 90 0"

    # Not /mavros/imu/static_pressure: that is the first barometer, which is in the hull's air.
    # The Bar30 comes in SCALED_PRESSURE2, for which MAVROS has no topic. If a node of yours
    # publishes it as a FluidPressure, in pascals, name that topic here.
    pressure_topic: "off"
    pressure_mount: "-0.2 0 0.05"

    # A DVL comes through its own driver: name its topic here. This one is forward-right-down.
    dvl_topic: "auto"
    dvl_mount: "-0.15 0 -0.15 180 0 0"

    # If ArduSub's EKF is given a DVL, "/mavros/local_position/odom" is a source of metres.
    # Without one its horizontal position means nothing. Leave local_position's tf.send false:
    # it would publish map -> base_link, and this node's map would stay apart from the vehicle.
    odom_topic: "off"
