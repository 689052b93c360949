import sys

from tile_tf.cli.main import main

sys.exit(main())
