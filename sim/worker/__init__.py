"""The application's side: workers that LISTEN for jobs and fetch them. `model: worker`."""
