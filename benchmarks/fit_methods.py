"""Fits the vocabularies, context tables and projections that ship in ndr_core/methods/fitted.

python -m benchmarks.fit_methods PHOTOS
"""

import argparse
from pathlib import Path

from ndr_core import Model
from ndr_core.files import find_pictures
from ndr_core.methods.global_features import GREY, TEXTURE
from ndr_core.methods.lab import SHIPPED, WORDS, Lab
from ndr_core.methods.local_features import CM, SIFT
from ndr_core.methods.relations import relations_of
from ndr_core.pool import Pool
from ndr_core.runtime import single_threaded


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("photos", type=Path)
    photos = find_pictures([parser.parse_args().photos])
    single_threaded()
    for words in WORDS:
        with Pool(None, len(photos)) as pool, Lab(pool, Model.load(), words=words, training=photos) as lab:
            for feature in (SIFT, CM):
                print(f"{feature.name}, {words:,} words: {len(relations_of(lab, feature).steps):,} related pairs")
            for feature in (GREY, TEXTURE):
                feature.projection(lab)
            lab.save_parts(SHIPPED)


if __name__ == "__main__":
    main()
