"""`python -m appliance` is the `lymphlens` command."""

from appliance.cli.main import main

if __name__ == "__main__":
    main()
