<?xml version="1.0" encoding="UTF-8"?>
<!--
A Fast DDS profile for the process that PUBLISHES large raw images:

    export FASTDDS_DEFAULT_PROFILES_FILE=/path/to/large_images.xml     # Kilted and later
    export FASTRTPS_DEFAULT_PROFILES_FILE=/path/to/large_images.xml    # Humble and Jazzy

By default a publisher has 512 kB of shared memory, and a 1080p image has 6 MB. On a busy machine
the image's later fragments overwrite its first, so it reaches any subscriber late or never.
-->
<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
  <transport_descriptors>
    <transport_descriptor>
      <transport_id>large_shared_memory</transport_id>
      <type>SHM</type>
      <segment_size>67108864</segment_size>
      <port_queue_capacity>2048</port_queue_capacity>
    </transport_descriptor>
  </transport_descriptors>
  <participant profile_name="large_images" is_default_profile="true">
    <rtps>
      <userTransports>
        <transport_id>large_shared_memory</transport_id>
      </userTransports>
    </rtps>
  </participant>
</profiles>
