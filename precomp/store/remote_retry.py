from precomp.store.remote import CANCEL, RemoteError, cancelled_by  # noqa: F401
