"""What `ogive.spark` runs, on the driver and in the tasks. It needs PySpark."""
