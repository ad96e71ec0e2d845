"""How good a detector is, by the rules of COCO. No torch."""
