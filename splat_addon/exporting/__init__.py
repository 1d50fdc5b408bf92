"""Writing scans out, in workers and by way of the disk, so that their size does not matter.

    items --gather--> spilled rows --sort by place, if the format gains--> encode --> assemble --> rename

`export.Export` hands out the jobs.
"""
