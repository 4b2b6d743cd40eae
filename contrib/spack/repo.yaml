repo:
  namespace: smipc
