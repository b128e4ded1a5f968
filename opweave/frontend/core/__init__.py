"""The tensor, its storage, and the way of a call. Only this folder touches a tensor's private slots."""
