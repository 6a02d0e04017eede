from omni_ascend.cli.main import main

main()
