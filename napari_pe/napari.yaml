name: napari-pe
display_name: Pulmonary embolism review
categories: [Segmentation, Visualization, IO]
contributions:
  commands:
    - id: napari-pe.get_reader
      title: Open a CT scan or its mask
      python_name: napari_pe.viewer.plugin:get_reader
    - id: napari-pe.write_labels
      title: Save labels on the scan's own grid
      python_name: napari_pe.viewer.plugin:write_labels
    - id: napari-pe.sample
      title: Generate the synthetic CT angiogram
      python_name: napari_pe.viewer.plugin:sample
    - id: napari-pe.panel
      title: Open the PE review panel
      python_name: napari_pe.viewer.panels.dock:Panel
  readers:
    - command: napari-pe.get_reader
      accepts_directories: true
      filename_patterns: ["*.dcm", "*.nii", "*.nii.gz", "*.nrrd", "*.nhdr", "*.mha", "*.mhd", "*.mat", "*.zip", "*.onnx"]
  writers:
    - command: napari-pe.write_labels
      display_name: Mask on the scan's grid
      layer_types: [labels]
      filename_extensions: [".nii.gz", ".nii", ".nrrd", ".mha"]
  sample_data:
    - command: napari-pe.sample
      key: phantom
      display_name: CT angiogram with emboli (synthetic)
  widgets:
    - command: napari-pe.panel
      display_name: PE review
