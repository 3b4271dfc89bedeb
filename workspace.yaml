load_from:
  - python_module:
      module_name: example_agent.definitions
      working_directory: .
