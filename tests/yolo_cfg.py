"""A `[yolo]` network of two scales that trains in a moment."""


def convolution(filters, size=3, stride=1, groups=1):
    return (
        f"[convolutional]\nbatch_normalize=1\nfilters={filters}\nsize={size}\nstride={stride}\n"
        f"groups={groups}\npad=1\nactivation=leaky\n"
    )


def small_cfg(classes, **options):
    def head(mask):
        activation = "logistic" if options.get("new_coords") else "linear"
        return (
            f"[convolutional]\nfilters={2 * (5 + classes)}\nsize=1\nstride=1\n"
            f"activation={activation}\n[yolo]\nmask={mask}\nanchors=8,8, 14,16, 24,24, 40,40\n"
            f"classes={classes}\nnum=4\nignore_thresh=.6\n"
        ) + "".join(f"{key}={value}\n" for key, value in options.items())

    return "".join(
        [
            "[net]\n# a comment that must stay\nwidth=64\nheight=64\nchannels=3\n",
            convolution(8, stride=2),
            convolution(16, stride=2),
            convolution(24, stride=2),
            convolution(24, stride=2, groups=24),
            convolution(24),
            head("2,3"),
            "[route]\nlayers=-3\n[upsample]\nstride=2\n[route]\nlayers=-1,2\n",
            convolution(32),
            head("0,1"),
        ]
    )
