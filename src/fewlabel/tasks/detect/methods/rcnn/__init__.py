"""R-CNN (Girshick et al., 2014): what it learns from, and how."""
