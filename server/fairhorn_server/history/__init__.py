"""Who used what: counted on the event loop from the core's record, and stored from a thread.

Only `store` imports SQLAlchemy, and it is itself imported only when a database is first needed.
"""
