from substrate_pipeline.cli import main

main()
