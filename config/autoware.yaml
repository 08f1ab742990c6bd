# Autoware's conventions, for autoware.launch.py. A file given as `config` adds to this one.
/**:
  ros__parameters:
    config_format: 1
    sensors: [detected_objects]
    ground:
      fixed_frame: map
    output:
      autoware: true
      rate: 0.0  # Hz; 10.0 publishes on a timer, with the delay made up for
