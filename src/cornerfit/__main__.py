import sys

from cornerfit.cli import main

sys.exit(main())
