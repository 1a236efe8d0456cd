from swarmsvm.cli import main

raise SystemExit(main())
