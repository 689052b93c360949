from pathlib import Path

from setuptools import find_packages, setup

# These top-level directories install inside tile_tf: "datasets" alone would shadow Hugging Face's.
NESTED = {"tile_tf.datasets": "datasets", "tile_tf.trainers": "trainers"}

packages = set(find_packages(include=["tile_tf", "tile_tf.*"]))
for package, directory in NESTED.items():
    packages |= {package, *(f"{package}.{child}" for child in find_packages(directory))}

setup(
    name="tile-tf",
    version="0.6.0",
    description="Tile Networks in TensorFlow and Keras: click logs in, page layouts out",
    long_description=Path("README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    python_requires=">=3.11,<3.14",
    packages=sorted(packages),
    package_dir=NESTED,
    package_data={
        "tile_tf": ["py.typed", "__init__.pyi"],
        "tile_tf.reporting.html": ["*.html", "*.css"],
        # TFDS reads each builder's description from its directory.
        "tile_tf.datasets.rerank": ["README.md"],
        "tile_tf.datasets.rerank_synthetic": ["README.md"],
    },
    install_requires=[
        "tensorflow>=2.22,<2.23",
        # The upper bounds of these two protect the private names in framework/compat.py.
        "keras>=3.16,<3.17",
        "keras-tuner>=1.4.8,<1.5",
        "tensorflow-probability>=0.25,<0.26",
        "tensorflow-datasets>=4.9.10",
        "tensorflow-serving-api>=2.21",
        "numpy>=2,<2.6",  # TensorFlow does not import under 2.6.
        "cityhash>=0.4.10",  # Provides the module farmhash.
        "duckdb>=2.0",
        "filelock>=3.16",
        "h5py>=3.11",
        "jinja2>=3.1",
        "lazy-loader>=0.4",
        "matplotlib>=3.10",
        "msgspec>=0.19",
        "pandas>=3.0",
        "pyarrow>=21",
        "rich>=14",
        "scipy>=1.15",
        "tabulate>=0.9",
        "tomli-w>=1.1",
        # Needed, but not declared, by the packages named on the right.
        "tf-keras>=2.22,<2.23",  # tensorflow-probability
        "setuptools",  # tensorflow-probability
        "importlib_resources",  # tensorflow-datasets
        "tensorboard",  # keras-tuner, and Keras's TensorBoard callback
    ],
    extras_require={
        # TensorFlow supports CUDA only on Linux, and its own extra has no platform marker.
        "gpu": ["tensorflow[and-cuda]; sys_platform == 'linux'"],
        "dev": [
            "dill",
            "hypothesis",
            "import-linter",
            "mypy",
            "pytest",
            "pytest-xdist",
            "ruff",
            "scikit-learn",
            "tea-tasting",
        ],
        "benchmarks": ["lightgbm", "rl4co==0.7.0", "scikit-learn", "torch==2.13.0"],
    },
    entry_points={"console_scripts": ["tile-tf = tile_tf.cli.main:main"]},
)
