name: napari-ttis
display_name: napari-ttis
categories: [Visualization, Image Processing]
contributions:
  commands:
    - id: napari-ttis.dock
      title: Test-Time Instance Selection
      python_name: napari_ttis.gui.dock.dock:Dock
    - id: napari-ttis.review
      title: Review a worklist of TTIS results
      python_name: napari_ttis.gui.review.dock:ReviewDock
    - id: napari-ttis.read
      title: Open a slide, patch embeddings or a TTIS result
      python_name: napari_ttis.gui.hooks:get_reader
    - id: napari-ttis.demo
      title: Open the synthetic demo
      python_name: napari_ttis.gui.hooks:demo_sample
    - id: napari-ttis.layers
      title: Add the TTIS result as Labels and Points
      python_name: napari_ttis.gui.hooks:add_layers
  widgets:
    - command: napari-ttis.dock
      display_name: TTIS
    - command: napari-ttis.review
      display_name: Review
  readers:
    - command: napari-ttis.read
      filename_patterns:
        ["*.svs", "*.tif", "*.tiff", "*.btf", "*.tf2", "*.tf8", "*.ptif", "*.ptiff", "*.qptiff",
         "*.ndpi", "*.mrxs", "*.scn", "*.bif", "*.czi", "*.vms", "*.vmu", "*.svslide", "*.dcm",
         "*.h5", "*.hdf5", "*.pt", "*.npz", "*.zarr", "*.zarr.zip", "*.ttis"]
      accepts_directories: true
  sample_data:
    - command: napari-ttis.demo
      key: demo
      display_name: Synthetic slide with a tumour focus
  menus:
    napari/layers/visualize:
      - command: napari-ttis.layers
    napari/layers/classify:
      - command: napari-ttis.dock
