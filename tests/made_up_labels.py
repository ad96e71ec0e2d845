"""Small images with any number of labels: each lit colour channel is one."""

from made_up import picture

CHANNELS = ("red", "green", "blue")


def labels_of(seed):
    return [name for bit, name in enumerate(CHANNELS) if seed >> bit & 1]


def write_labeled(folder, count, first_seed=0):
    folder.mkdir(parents=True)
    rows = ["file," + ",".join(CHANNELS)]
    for seed in range(first_seed, first_seed + count):
        flags = [int(name in labels_of(seed)) for name in CHANNELS]
        picture([40 + 170 * flag for flag in flags], seed).save(folder / f"{seed}.png")
        rows.append(f"{seed}.png," + ",".join(map(str, flags)))
    (folder / "labels.csv").write_text("\n".join(rows))
    return folder
