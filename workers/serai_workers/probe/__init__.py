"""The probe worker."""
