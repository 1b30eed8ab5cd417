from worldloom.cli.main import main

main(prog_name="worldloom")
