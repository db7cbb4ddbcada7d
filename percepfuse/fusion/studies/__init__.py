"""The studies as users pass them: their ids, their odd values and their features, joined over one list of items."""
