from canviz.cli import main

main()
