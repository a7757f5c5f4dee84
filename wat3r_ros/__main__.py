from wat3r_ros.main import main

main()
