from worldloom_loadtest.cli import main

main(prog_name="worldloom-loadtest")
