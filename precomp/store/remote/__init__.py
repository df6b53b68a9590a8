"""This package reads the objects behind s3://, gs://, hf:// and https://, and writes to S3."""

from precomp.store.remote.cancellation import CANCEL, cancelled_by
from precomp.store.remote.path import Remote, Root, is_url, parse_url
from precomp.store.remote.retries import RemoteError

__all__ = ["CANCEL", "Remote", "RemoteError", "Root", "cancelled_by", "is_url", "parse_url"]
