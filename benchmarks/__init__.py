"""The built-in benchmarks, one YAML file each."""
