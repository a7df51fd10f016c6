"""The one record of something wrong, and the waivers that accept it."""
