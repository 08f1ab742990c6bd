# Every value is the default. docs/fusion.md describes them all.
/**:
  ros__parameters:
    config_format: 1
    preset: default
    backend: auto

    # Each name is also the sensor's topic, unless `sensor.NAME.detections` says otherwise.
    sensors: [detections_3d]
    # sensors: [lidar, radar, front]
    # sensor:
    #   lidar: {detections: /lidar/objects}
    #   radar: {detections: /radar/objects, starts_tracks: false, trusts_size: false}
    #   front: {detections: /front/detections}  # with /front/camera_info beside it

    ground:
      fixed_frame: odom

    output:
      rate: 0.0  # Hz; 0 answers each input, with its stamp

    # Its footprint, for the time to collision.
    vehicle:
      frame: base_link
      front: 3.7  # m
      rear: 1.0  # m
      width: 1.8  # m
