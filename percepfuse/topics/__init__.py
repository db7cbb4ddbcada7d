"""Topic models: pLSA for words alone, and its variants that know where each word lies."""
