"""The methods that train a detector."""

# A method is imported when it is used, since each brings libraries of its own.
METHODS = {
    "dense": "fewlabel.tasks.detect.methods.dense.method:DenseMethod",
    "yolo": "fewlabel.tasks.detect.methods.yolo.method:YoloMethod",
    "rcnn": "fewlabel.tasks.detect.methods.rcnn.method:RcnnMethod",
}
