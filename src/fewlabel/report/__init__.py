"""What people look at: tables, drawings and `report.html`."""
