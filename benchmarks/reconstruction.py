"""Held-out NCC and processor time in training of each inverter, with default settings.

Usage: reconstruction.py [--inverter NAME ...] FOLDER ...

Each folder holds the images of one class. They are made grey and cropped to 64 × 64. The first 70% in the order of
their names, rounded to ten, are trained on; that keeps the ten pictures of an ORL face on one side.
"""

import argparse
import time
from pathlib import Path

import percepfuse as pf
from percepfuse.images.grey import DEFAULT_SHAPE, grey_stack

INVERTERS = {
    "nearest": lambda: pf.SVMInverter(metric="plain"),
    "svm": pf.SVMInverter,
    "paired": lambda: pf.PairedDictionary(random_state=0),
    "deconv": lambda: pf.DeconvInverter(random_state=0),
    "8-4-8": lambda: pf.ConvDeconv(channels=(8, 4, 8), random_state=0),
    "4-2-4": lambda: pf.ConvDeconv(channels=(4, 2, 4), random_state=0),
}


def measure(folder: Path, names: list[str]) -> None:
    images = grey_stack(pf.list_images(folder), DEFAULT_SHAPE)
    cut = 10 * round(0.07 * len(images))
    train, test = images[:cut], images[cut:]
    print(f"\n{folder.name}: {len(train)} images to train on, {len(test)} held out")
    print(f"{'':<10}{'NCC':>7}{'uncentred':>11}{'training':>11}")
    for name in names:
        start = time.process_time()
        inverter = INVERTERS[name]().fit(train)
        seconds = time.process_time() - start
        rebuilt = inverter.inverse_transform(inverter.transform(test))
        centred, uncentred = (pf.ncc(test, rebuilt, centre=centre).mean() for centre in (True, False))
        print(f"{name:<10}{centred:7.3f}{uncentred:11.3f}{seconds:9.1f} s", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folders", type=Path, nargs="+", metavar="FOLDER")
    parser.add_argument("--inverter", action="append", choices=list(INVERTERS), help="repeat as needed (default: all)")
    args = parser.parse_args()
    for folder in args.folders:
        measure(folder, args.inverter or list(INVERTERS))
