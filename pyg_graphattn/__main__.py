from pyg_graphattn.cli import main

raise SystemExit(main())
