"""Finding missing and wrongly labeled boxes."""
