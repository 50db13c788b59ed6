from adaptctl.commands.app import main

main()
