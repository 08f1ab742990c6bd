"""The message pipeline that the live nodes and bag replay share."""
