# Every value is the default. docs/node.md describes them all.
/**:
  ros__parameters:
    config_format: 1
    preset: default
    model: ""  # a file from `rat train` or `rat adapt`; empty for the preset's own
    backend: auto
    autostart: true  # false leaves the lifecycle to a manager

    input:
      max_delay: 0.5  # s in the queue before the node skips to the newest message
      silence_timeout: 1.0  # s without usable input before the diagnostics report an error

    # For a detector whose boxes are in its network's pixels: [width, height] of both.
    letterbox:
      network_size: [0, 0]
      image_size: [0, 0]
      centred: true

    camera:
      use_images: true
      max_wait: 0.03  # s that detections wait for their image
      prefer_tf: false  # true takes the camera's motion from TF, even with images
      rectified: false  # true if the detector sees image_rect
      height: 0.0  # m above the ground; 0 takes the camera's pose from TF
      pitch: 0.0  # rad, positive looking down

    ground:
      fixed_frame: odom
      frame: ""  # its z = 0 is the ground; empty tries base_footprint, then base_link
      max_range: 100.0  # m
      coast_after: 0.25  # s without input before the metric outputs go on by prediction

    prediction:
      horizon: 0.5  # s
      path_horizon: 3.0  # s

    # Its footprint, for the time to collision.
    vehicle:
      frame: base_link
      front: 3.7  # m
      rear: 1.0  # m
      width: 1.8  # m
      spread: 0.02  # share of an object's distance by which the vehicle counts as wider
