from everdict_dagster.cli import main

main()
