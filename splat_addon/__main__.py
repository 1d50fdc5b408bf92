from .cli.main import console

# Worker processes may import the main module again.
if __name__ == "__main__":
    console()
