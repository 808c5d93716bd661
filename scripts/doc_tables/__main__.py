"""Write the tables into their pages, and the pictures into `results/`."""

from scripts.doc_tables import TABLES, atari, generated
from scripts.doc_tables.cells import ROOT

for page in TABLES:
    (ROOT / page).write_text(generated(page), "utf-8")
atari.save_pictures()
