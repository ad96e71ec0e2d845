"""The formats of box labels, each with its reader and its writer."""
