"""What every role's client is built from. It imports no housekeeper, model, server or adapter."""
