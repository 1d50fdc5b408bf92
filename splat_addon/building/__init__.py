"""Levels of detail for scans that have none, built in workers with numpy and kept on disk.

    flat file --survey--> PREVIEW --scatter, finest--> FINEST --coarser--> COMPLETE

`steps` are the workers' jobs, and `build.Build` hands them out. Each arrow ends in an asset.
"""
