from tracegrade._cli.main import main

main()
