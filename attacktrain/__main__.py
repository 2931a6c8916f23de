import sys

from attacktrain.cli import main

sys.exit(main())
