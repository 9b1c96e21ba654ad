from tracegrade._cli import main

main()
