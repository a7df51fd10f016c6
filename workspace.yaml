# For Dagster's own programs, such as `dagster-webserver -w workspace.yaml`.
# It audits what the last `substrate run` in this folder did.
load_from:
  - python_module:
      module_name: substrate_assets.definitions
      location_name: substrate
