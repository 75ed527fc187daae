from napari_pe.cli import main

main()
